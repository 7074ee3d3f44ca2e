"""Where a PE stands in the queues' pe_list."""

from sgetools.engine.attachment import PE_LIST

pe_lists = PE_LIST.contents
places_of = PE_LIST.places_of
