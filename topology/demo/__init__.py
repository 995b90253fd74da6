"""Every job on generated streams."""
