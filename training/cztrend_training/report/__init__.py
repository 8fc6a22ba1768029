"""What a person reads: a log's profile, a model's scores as text, and its HTML report."""

PAGE, METRICS = FILES = ("report.html", "metrics.json")
