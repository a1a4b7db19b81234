architecture: seq2seq
