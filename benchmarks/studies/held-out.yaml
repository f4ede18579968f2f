# Set `source` and `data` for each child.
source: gl
target: en
data: {train: ../data/tatoeba/gl-en/train, valid: ../data/tatoeba/gl-en/valid, test: ../data/tatoeba/gl-en/test}
parents:
  de: {train: ../data/tatoeba/de-en/train, valid: ../data/tatoeba/de-en/valid}
  es: {train: ../data/tatoeba/es-en/train, valid: ../data/tatoeba/es-en/valid}
  tr: {train: ../data/tatoeba/tr-en/train, valid: ../data/tatoeba/tr-en/valid}
model: tiny
decoding: {beam: 1}
compare: {auto: auto_guess, de: {lineage: de}, es: {lineage: es}, tr: {lineage: tr}}
