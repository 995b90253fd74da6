"""What every layer needs: errors, packing, atomic files and threads."""
