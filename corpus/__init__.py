"""Text: reading, cleaning, overlap, transliteration and subwords."""
