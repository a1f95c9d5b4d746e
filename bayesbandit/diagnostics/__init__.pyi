from .calibration import Calibration as Calibration
from .calibration import calibrate as calibrate
from .comparison import compare_models as compare_models
from .diagnosis import diagnose as diagnose
from .prior import prior_predictive as prior_predictive
