"""`util.deprecation`. Programs import it to silence warnings, of which graphjit gives none."""

from contextlib import nullcontext

silence = nullcontext
