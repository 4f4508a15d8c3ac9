"""What people look at: the output on a terminal, and the HTML report.

`terminal.py` prints alerts, tables and progress. For the report, start with `page.py`. It feeds
events to one detector for each model (`runs.py`), keeps a bounded sample of each series
(`trace.py`), and ranks the incidents (`ranking.py`) and puts them into words (`rows.py`). At the
end, `document.py` packs that data into one file with the scripts in `assets/`, which draw it in the
browser, starting from `main.js`.
"""
