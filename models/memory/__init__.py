"""The long window, and what is fitted on it: boosted trees, a small net, and their blend with S-CVFDT."""
