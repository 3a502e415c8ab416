"""How the names of an audit's files end. A folder of images may hold them, and they are not its labels."""

CANDIDATES, MISSING, LABELS = ".csv", "-missing.csv", "-labels.csv"
CLEANED, PAGE = "-cleaned", ".html"

LISTS = (CANDIDATES, MISSING, LABELS)
