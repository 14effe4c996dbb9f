"""The tables that Python writes and `meet` reads: positions in arrays of int64.

MPI's handles are ints in MPICH and pointers in Open MPI. Either travels as a word.
"""

# The job, as this rank sees it.
BUSY, RANK, SIZE, COMMUNICATOR, IN_PLACE, INT64, BYTE, MAX = range(8)
IALLREDUCE, IALLGATHER, TEST, MEETINGS, JOB_WORDS = range(8, 13)

# One collective. TEXT describes it, and must be the same on every rank.
JOB, DIGEST, TEXT, TEXT_BYTES, WARNING, WARNING_BYTES = range(6)
# It is `FUNCTION(*ARGUMENTS)`, once the buffer is in place, and the request if it takes one.
FUNCTION, BUFFER_AT, REQUEST_AT = range(6, 9)
# After a disagreement: every rank's text, each padded with zeros to REPORT_WIDTH.
REPORT, REPORT_WIDTH = range(9, 11)
NAP, ARGUMENTS = range(11, 13)  # microseconds between looks at a request, or 0 just to yield
MOST_ARGUMENTS = 9
