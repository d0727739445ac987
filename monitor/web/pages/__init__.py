"""What each page shows. The service and the export both draw on these."""
