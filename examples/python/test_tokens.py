import json
import unittest
from pathlib import Path

from contractbus import encode_token

VECTORS = json.loads((Path(__file__).parents[2] / "docs/token-vectors.json").read_text(encoding="utf-8"))


class TokenTest(unittest.TestCase):
    def test_matches_the_shared_vectors(self) -> None:
        self.assertTrue(VECTORS)
        for vector in VECTORS:
            with self.subTest(text=vector["text"]):
                self.assertEqual(encode_token(vector["text"]), vector["token"])
