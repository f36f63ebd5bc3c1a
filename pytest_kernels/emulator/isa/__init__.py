"""Translates the machine code of AMD's CDNA architectures into wave programs."""
