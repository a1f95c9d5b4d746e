from .index import GittinsIndex as GittinsIndex
from .index import gittins_index as gittins_index
from .markov import MarkovArm as MarkovArm
from .table import gittins_table as gittins_table
