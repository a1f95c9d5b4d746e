from .reading import read_log as read_log
