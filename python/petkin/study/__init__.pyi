from .participant import ScanResult as ScanResult
from .pipeline import StudyResult as StudyResult
from .pipeline import run_study as run_study
