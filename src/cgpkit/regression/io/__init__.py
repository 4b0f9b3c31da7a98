"""Reading numeric tables from CSV, TSV and xlsx files, and writing predictions as CSV.

Each module imports only those above it:

- `cells`: parsing numbers and missing values, and reporting invalid cells.
- `classes`: columns of class labels, and the CSV of predicted classes.
- `detection`: finding the header row, the units row and summary rows.
- `dates`: parsing dates, and converting them to days from an origin.
- `sheets`: the user's `Layout` options, and each file format as rows of cells.
- `table`: `open_table`, which combines these, and `write_csv`.
"""
