"""A bare gRPC client of etcd's API, for Baton and for etcd alike.

    with Client(endpoint(cluster.members[0])) as client, client.watch() as stream:
        stream.send(create_request={"key": b"a"})
        assert stream.receive().created
        client.call("Put", key=b"a", value=b"1")
        assert stream.receive().events[0].kv.value == b"1"
        assert refusal(client.call, "Put")[0] == "INVALID_ARGUMENT"

The messages are those that Debian's etcd describes in its own program. They owe nothing to Baton's
.proto, so a wrong name or number there shows.
"""

import functools
import queue
import re
import threading
import zlib
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

import grpc  # type: ignore[import]
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import]

from member import Member
from monitoring import need_program
from programs import PATIENCE

Metadata = Sequence[tuple[str, str]]

# Each comes after those that it imports.
PROTO_FILES = ("kv.proto", "auth.proto", "rpc.proto", "v3lock.proto", "v3election.proto",
               "grpc/health/v1/health.proto")
# Go's generated code holds each file's descriptor as a gzip stream that starts so.
GZIP_HEADER = re.compile(b"\x1f\x8b\x08\0\0\0\0\0\x02\xff")
LONGEST_DESCRIPTOR = 1 << 16

CHANNEL_OPTIONS: dict[str, object] = {
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,  # each client has a connection of its own
    "grpc.max_receive_message_length": -1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 100,
}


def endpoint(member: Member) -> str:
    return f"127.0.0.1:{member.port + 1}"


@functools.cache
def _files() -> list[Any]:
    program = Path(need_program("etcd")).read_bytes()
    found = {}
    for header in GZIP_HEADER.finditer(program):
        packed = program[header.start():header.start() + LONGEST_DESCRIPTOR]
        file = descriptor_pb2.FileDescriptorProto.FromString(
            zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(packed))
        found[file.name] = file
    pool = descriptor_pool.DescriptorPool()
    for name in PROTO_FILES:
        # The other imports only define options for Go's generators.
        imports = [Path(path).name for path in found[name].dependency]
        found[name].dependency[:] = [other for other in imports if other in PROTO_FILES]
        pool.AddSerializedFile(found[name].SerializeToString())
    return [pool.FindFileByName(name) for name in PROTO_FILES]


@functools.cache
def _class_of(descriptor: Any) -> Any:
    if hasattr(message_factory, "GetMessageClass"):  # from protobuf 4.22 on
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(descriptor.file.pool).GetPrototype(descriptor)


def message(name: str, /, **fields: Any) -> Any:
    """As in message("TxnRequest", success=[{"request_put": {"key": b"a"}}])."""
    (descriptor,) = (file.message_types_by_name[name] for file in _files()
                     if name in file.message_types_by_name)
    return _class_of(descriptor)(**fields)


@functools.cache
def _method(name: str) -> Any:
    """By a name such as "Put". "Watch" is etcd's, and the other one is "Health.Watch"."""
    return next(method for file in _files() for service in file.services_by_name.values()
                for method in service.methods if name in (method.name,
                                                          f"{service.name}.{method.name}"))


def request_for(method: str, /, **fields: Any) -> Any:
    return _class_of(_method(method).input_type)(**fields)


def status_of(error: Any) -> tuple[str, str]:
    """The name of a grpc.RpcError's code, and its text."""
    return error.code().name, error.details()


def refusal(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> tuple[str, str]:
    """The status with which the call must fail."""
    try:
        answer = function(*arguments, **options)
    except grpc.RpcError as error:
        return status_of(error)
    raise AssertionError(f"the call was answered: {answer}")


class Stream:
    """A streaming call. A thread reads all that arrives."""

    def __init__(self, method: str, start: Callable[[Iterator[Any]], Any]) -> None:
        self._method = method
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._call = start(iter(self._requests.get, None))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        try:
            for answer in self._call:
                self._answers.put(answer)
            self._answers.put(EOFError("the server has ended the stream"))
        except grpc.RpcError as error:
            self._answers.put(error)

    def send(self, request: Any = None, /, **fields: Any) -> None:
        self._requests.put(request_for(self._method, **fields) if request is None else request)

    def finish_sending(self) -> None:
        self._requests.put(None)

    def poll(self, timeout: float = 0) -> Any:
        """The next answer or None. Raises grpc.RpcError at a failure, and EOFError at the end."""
        try:
            answer = self._answers.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(answer, Exception):
            self._answers.put(answer)
            raise answer
        return answer

    def receive(self, timeout: float = PATIENCE) -> Any:
        answer = self.poll(timeout)
        assert answer is not None, f"waited {timeout:g} s for an answer to {self._method}"
        return answer

    def close(self) -> None:
        self._call.cancel()
        self.finish_sending()
        self._reader.join()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """One connection. `credentials` are grpc.ssl_channel_credentials().

    `metadata` goes with every call, as [("token", ...)] or [("hasleader", "true")] do. A request is
    a message, its fields as keywords, or bytes, which go as they are. Failures raise grpc.RpcError.
    """

    def __init__(self, address: str, credentials: Any = None, metadata: Metadata = (),
                 options: Optional[dict[str, object]] = None) -> None:
        settings = list({**CHANNEL_OPTIONS, **(options or {})}.items())
        self.channel = (grpc.insecure_channel(address, settings) if credentials is None
                        else grpc.secure_channel(address, credentials, settings))
        self.metadata = metadata

    def _stub(self, kind: Callable[..., Any], name: str) -> Any:
        method = _method(name)
        return kind(f"/{method.containing_service.full_name}/{method.name}",
                    lambda sent: sent if isinstance(sent, bytes) else sent.SerializeToString(),
                    _class_of(method.output_type).FromString)

    def call(self, method: str, request: Any = None, /, timeout: float = PATIENCE,
             **fields: Any) -> Any:
        request = request_for(method, **fields) if request is None else request
        return self._stub(self.channel.unary_unary, method)(request, timeout, self.metadata)

    def begin(self, method: str, request: Any = None, /, timeout: float = PATIENCE,
              **fields: Any) -> Any:
        """call() in the background. Gives a grpc.Future, with result(), done() and cancel()."""
        request = request_for(method, **fields) if request is None else request
        return self._stub(self.channel.unary_unary, method).future(request, timeout, self.metadata)

    def stream(self, method: str) -> Stream:
        """For Observe and Snapshot, send() one request and then finish_sending()."""
        stub = self._stub(self.channel.stream_stream, method)
        return Stream(method, lambda requests: stub(requests, None, self.metadata))

    def watch(self) -> Stream:
        return self.stream("Watch")

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
