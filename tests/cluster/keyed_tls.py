"""TLS 1.3 under a pre-shared key, which Python's ssl module lacks before 3.13.

OpenSSL works on memory here and the socket stays Python's. So timeouts hold, and a test can see,
keep back or cut short every byte.
"""

import contextlib
import ctypes
import ctypes.util
import functools
import socket
import weakref
from ctypes import c_char_p, c_int, c_long, c_uint, c_void_p
from typing import Any

IDENTITY = b"baton\0"
TLS_1_3, SET_MIN_VERSION, WANT_READ = 0x304, 123, 2
RECORD_BYTES = 1 << 14

CALLERS_KEY = ctypes.CFUNCTYPE(c_uint, c_void_p, c_void_p, c_void_p, c_uint, c_void_p, c_uint)
LISTENERS_KEY = ctypes.CFUNCTYPE(c_uint, c_void_p, c_void_p, c_void_p, c_uint)

SIGNATURES: dict[str, list[Any]] = {  # the result first
    "TLS_method": [c_void_p],
    "SSL_CTX_new": [c_void_p, c_void_p],
    "SSL_CTX_ctrl": [c_long, c_void_p, c_int, c_long, c_void_p],
    "SSL_CTX_set_ciphersuites": [c_int, c_void_p, c_char_p],
    "SSL_CTX_set_num_tickets": [c_int, c_void_p, ctypes.c_size_t],
    "SSL_new": [c_void_p, c_void_p],
    "SSL_free": [None, c_void_p],
    "SSL_set_bio": [None, c_void_p, c_void_p, c_void_p],
    "SSL_set_psk_client_callback": [None, c_void_p, CALLERS_KEY],
    "SSL_set_psk_server_callback": [None, c_void_p, LISTENERS_KEY],
    "SSL_set_connect_state": [None, c_void_p],
    "SSL_set_accept_state": [None, c_void_p],
    "SSL_do_handshake": [c_int, c_void_p],
    "SSL_get_error": [c_int, c_void_p, c_int],
    "SSL_read": [c_int, c_void_p, c_char_p, c_int],
    "SSL_write": [c_int, c_void_p, c_char_p, c_int],
    "BIO_s_mem": [c_void_p],
    "BIO_new": [c_void_p, c_void_p],
    "BIO_ctrl_pending": [ctypes.c_size_t, c_void_p],
    "BIO_read": [c_int, c_void_p, c_char_p, c_int],
    "BIO_write": [c_int, c_void_p, c_char_p, c_int],
    "ERR_clear_error": [None],
}


@functools.cache
def _openssl() -> tuple[ctypes.CDLL, int]:
    """The library, and a context for every connection."""
    library = ctypes.CDLL(ctypes.util.find_library("ssl") or "libssl.so.3")
    for name, (result, *arguments) in SIGNATURES.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    context = library.SSL_CTX_new(library.TLS_method())
    assert library.SSL_CTX_ctrl(context, SET_MIN_VERSION, TLS_1_3, None)
    assert library.SSL_CTX_set_ciphersuites(context, b"TLS_AES_128_GCM_SHA256")
    assert library.SSL_CTX_set_num_tickets(context, 0)
    return library, context


class Channel:
    """One end of TLS on a connected socket, which it reads and writes like. Not for two threads."""

    def __init__(self, connection: socket.socket, key: bytes, calls: bool = True) -> None:
        self.socket = connection
        self._lib, context = _openssl()
        self._ssl = self._lib.SSL_new(context)
        weakref.finalize(self, self._lib.SSL_free, self._ssl)
        self._input, self._output = (self._lib.BIO_new(self._lib.BIO_s_mem()) for _ in range(2))
        self._lib.SSL_set_bio(self._ssl, self._input, self._output)

        def give_key(_ssl: int, _name: int, place: int, _room: int) -> int:
            ctypes.memmove(place, key, len(key))
            return len(key)

        def give_both(ssl: int, _hint: int, name: int, _room: int, place: int, room: int) -> int:
            ctypes.memmove(name, IDENTITY, len(IDENTITY))
            return give_key(ssl, name, place, room)

        self._callbacks = CALLERS_KEY(give_both), LISTENERS_KEY(give_key)
        if calls:
            self._lib.SSL_set_psk_client_callback(self._ssl, self._callbacks[0])
            self._lib.SSL_set_connect_state(self._ssl)
        else:
            self._lib.SSL_set_psk_server_callback(self._ssl, self._callbacks[1])
            self._lib.SSL_set_accept_state(self._ssl)

    def first_flight(self) -> bytes:
        """A caller's ClientHello, which the test must then send itself."""
        assert self._cause(self._lib.SSL_do_handshake(self._ssl)) == WANT_READ
        return self.unsent()

    def shake_hands(self, finish: bool = True) -> bool:
        """Whether it worked. Without `finish`, a caller's last flight is left in unsent()."""
        while (cause := self._cause(self._lib.SSL_do_handshake(self._ssl))) == WANT_READ:
            self._flush()
            if not self._fill():
                return False
        if finish:
            self._flush()
        return cause == 0

    def unsent(self) -> bytes:
        data = ctypes.create_string_buffer(self._lib.BIO_ctrl_pending(self._output))
        self._lib.BIO_read(self._output, data, len(data))
        return data.raw

    def seal(self, data: bytes) -> bytes:
        """The records for `data`, which must go on the socket before any later ones."""
        assert not data or self._lib.SSL_write(self._ssl, data, len(data)) == len(data)
        return self.unsent()

    def sendall(self, data: bytes) -> None:
        self.socket.sendall(self.seal(data))

    def recv(self, most: int) -> bytes:
        """Gives nothing once the other end has closed or reset the connection, or sent an alert."""
        data = ctypes.create_string_buffer(min(most, RECORD_BYTES))
        while self._cause(length := self._lib.SSL_read(self._ssl, data, len(data))) == WANT_READ:
            if not self._fill():
                break
        return data.raw[:max(length, 0)]

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _cause(self, result: int) -> int:
        """The thread's queue of errors is shared with the ssl module, so none is left in it."""
        cause: int = self._lib.SSL_get_error(self._ssl, result)
        self._lib.ERR_clear_error()
        return cause

    def _flush(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(self.unsent())

    def _fill(self) -> bool:
        try:
            data = self.socket.recv(RECORD_BYTES)
        except ConnectionResetError:
            return False
        self._lib.BIO_write(self._input, data, len(data))
        return bool(data)
