"""BLEU, chrF, BERTScore and significance."""
