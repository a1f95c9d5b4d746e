from .deciding import RecordedDecision as RecordedDecision
from .errors import ConflictingReward as ConflictingReward
from .errors import LateReward as LateReward
from .errors import StorageError as StorageError
from .errors import UnknownDecision as UnknownDecision
from .experiment import Experiment as Experiment
from .log import read_experiment_log as read_experiment_log
