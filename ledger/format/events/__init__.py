"""All event types. Import them from here.

An event holds only ids, statuses, names from an extractor's schema and references to parts. That
is all that a fold branches on, and none of it ever has to be erased.

To add a type, mark its class with `@event_type`, handle it in its fold in `projections`, and give
it a row in docs/format.md. A new module also needs a line below.
"""

# ruff: noqa: F403
from ledger.format.events.access import *
from ledger.format.events.base import *
from ledger.format.events.cascade import *
from ledger.format.events.catalog import *
from ledger.format.events.clock import *
from ledger.format.events.controls import *
from ledger.format.events.documents import *
from ledger.format.events.extractions import *
from ledger.format.events.heads import *
from ledger.format.events.intake import *
from ledger.format.events.refusals import *
from ledger.format.events.retention import *
from ledger.format.events.reviews import *
