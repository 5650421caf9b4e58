"""Recurrent translation with attention, as in dl4mt-cdec and Plan-Attend-Generate."""
