"""What `report` writes: the HTML page, and the export of trials."""
