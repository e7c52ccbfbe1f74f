"""The encoders. Import them from `nuclei_features`, which loads torch only for those that need it."""
