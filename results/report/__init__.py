"""The report: one offline page, with tables and figures for a paper."""
