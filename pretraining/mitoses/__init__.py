"""The program that trains the mitosis detector's starting weights."""
