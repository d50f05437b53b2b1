"""What people read: summaries, pages and tables of predictions."""
