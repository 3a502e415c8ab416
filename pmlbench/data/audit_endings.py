"""How the names of an audit's files end. A folder of images may hold them, and they are not its labels."""

CANDIDATES, MISSING, LABELS, SAMPLE = ".csv", "-missing.csv", "-labels.csv", "-sample.csv"
CLEANED, PAGE, SUMMARY = "-cleaned", ".html", "-summary.json"
VERDICTS = "-verdicts.csv"  # which the page offers as a download

LISTS = (CANDIDATES, MISSING, LABELS, SAMPLE, SUMMARY)
