"""S-CVFDT."""
