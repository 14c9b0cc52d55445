"""Stored secrets, and the client's side of the MD5 and SCRAM-SHA-256 exchanges."""

import hashlib
import hmac
import os
from base64 import b64decode, b64encode


def _base64(data):
    return b64encode(data).decode()


def _keys(password, salt, iterations):
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    client_key = hmac.digest(salted, b"Client Key", "sha256")
    return client_key, hashlib.sha256(client_key).digest(), hmac.digest(salted, b"Server Key", "sha256")


def md5_secret(user, password):
    return "md5" + hashlib.md5((password + user).encode()).hexdigest()


def md5_response(user, password, salt):
    return "md5" + hashlib.md5(md5_secret(user, password)[3:].encode() + salt).hexdigest()


def scram_secret(password, salt=b"sixteen byte salt", iterations=4096):
    _, stored_key, server_key = _keys(password, salt, iterations)
    return f"SCRAM-SHA-256${iterations}:{_base64(salt)}${_base64(stored_key)}:{_base64(server_key)}"


def scram_attributes(text):
    return dict(item.split("=", 1) for item in text.split(","))


class Scram:
    def __init__(self, password):
        self._password = password
        self._nonce = _base64(os.urandom(18))
        self._bare = f"n=,r={self._nonce}"
        self.first = "n,," + self._bare
        self.expected_verifier = None

    def final(self, server_first):
        offer = scram_attributes(server_first)
        assert offer["r"].startswith(self._nonce) and offer["r"] != self._nonce
        client_key, stored_key, server_key = _keys(self._password, b64decode(offer["s"]), int(offer["i"]))
        unproven = f"c=biws,r={offer['r']}"
        signed = f"{self._bare},{server_first},{unproven}".encode()
        proof = bytes(a ^ b for a, b in zip(client_key, hmac.digest(stored_key, signed, "sha256")))
        self.expected_verifier = "v=" + _base64(hmac.digest(server_key, signed, "sha256"))
        return f"{unproven},p={_base64(proof)}"
