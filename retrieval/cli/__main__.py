import gc
import os
import sys

from retrieval.cli import main

if sys.argv[1:2] != ["hook"]:
    sys.exit(main())
# The agent waits for this process, so it frees nothing. Its store is closed and its output flushed.
gc.disable()
os._exit(main())
