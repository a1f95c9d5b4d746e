from .errors import FormatError as FormatError
from .reading import read_pomdp as read_pomdp
from .writing import write_pomdp as write_pomdp
