"""What users get for each image: masks, tables and exports."""
