from .page import write_report as write_report
from .spreadsheet import as_csv as as_csv
