"""Choosing and comparing features and encoders. Import the public names from `nuclei_features`."""
