"""Self-contained HTML reports: `page.Page`, and one module for each analysis that fills one."""
