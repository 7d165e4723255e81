"""Make the words by which `describe` tells groups of photos apart.

apt-get install wordnet-base; pip install wordfreq
python benchmarks/make_vocabulary.py /usr/share/wordnet

They are WordNet 3.0's commonest nouns for things that can be seen. No task's names are consulted.
"""

import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from timm.data import ImageNetInfo
from wordfreq import word_frequency

from mvdzoo.encoders.text import text_vectors
from mvdzoo.groups.vocabulary import CONTEXTS, FILE

SINGLE_WORDS, COMPOUNDS = 3400, 2000
# WordNet's animals, artifacts, foods, places, natural objects and plants.
VISIBLE = {"05", "06", "13", "15", "17", "20"}
OFFENSIVE = {"06717170", "06718862", "07124340"}  # its disparagements, ethnic slurs, obscenities
UNKIND = {"ghetto", "slum", "shantytown", "brothel", "whorehouse"}  # no name for a user's photos
# WordNet's nouns for people judge them. These few keep a portrait from being named for a thing.
PEOPLE = ["person", "people", "man", "woman", "child", "baby", "portrait", "face", "crowd", "hand"]


def lines(path):
    return [line.split("|")[0].split() for line in path.read_text().splitlines() if line[0] != " "]


def words_in(wordnet):
    synsets = {fields[0]: fields for fields in lines(wordnet / "data.noun")}
    senses = {fields[0]: fields[-int(fields[2]) :] for fields in lines(wordnet / "index.noun")}
    as_noun, otherwise = Counter(), Counter()  # uses in WordNet's tagged corpus
    for key, _, count in lines(wordnet / "cntlist.rev"):
        lemma, sense = key.split("%")
        (as_noun if sense[0] == "1" else otherwise)[lemma] += int(count)
    for path in wordnet.glob("data.*"):  # that corpus is small, so pairs of words in glosses count
        for gloss in re.findall(r"\|(.*)", path.read_text()):
            as_noun.update(map("_".join, pairwise(re.findall(r"\w+|\S", gloss))))
    pictured, classic = (
        {name[1:] for name in ImageNetInfo(subset).label_names()}
        for subset in ("imagenet-12k", "imagenet-1k")
    )

    def leads(lemma, among):
        """Whether it is the usual word for one of these synsets."""
        return any(id in among and synsets[id][4].lower() == lemma for id in senses[lemma])

    def is_plain(lemma):
        seen = [synsets[id] for id in senses[lemma][:2] if synsets[id][1] in VISIBLE]
        return (
            lemma.replace("_", "").replace("-", "").isalpha()
            and len(lemma) > 2
            and (leads(lemma, classic) or as_noun[lemma] >= otherwise[lemma])
            and any(lemma in fields and "@i" not in fields for fields in seen)  # no proper name
            and not any(OFFENSIVE & set(synsets[id]) for id in senses[lemma])
        )

    def merit(lemma):
        is_known = leads(lemma, classic) + ("_" in lemma) * min(2, as_noun[lemma])
        return word_frequency(lemma.replace("_", " "), "en") * 30**is_known

    plain = sorted(filter(is_plain, senses), key=merit, reverse=True)
    plain = [x for x in plain if as_noun[x] or leads(x, pictured)]
    single = [x for x in plain if "_" not in x][:SINGLE_WORDS]
    compounds = [x.replace("_", " ") for x in plain if "_" in x][:COMPOUNDS]
    return sorted({*PEOPLE, *single, *compounds} - UNKIND)


def main(wordnet):
    words = words_in(wordnet)
    vectors = text_vectors(f"a photo of {word}" for word in words).numpy()
    mean = vectors.mean(0)
    rest = vectors - mean
    steps = np.abs(rest).max(0) / 31  # six bits keep the cosine with the exact vector above 0.999
    contexts = text_vectors(context.format("something") for context in CONTEXTS)
    np.savez_compressed(
        FILE,
        words=np.array(words),
        codes=(rest / steps).round().astype(np.int8),
        steps=steps,
        mean=mean,
        contexts=contexts.numpy(),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
