"""A schema registry on loopback, with the routes of Confluent's API that its serializers and our client use."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class StandInRegistry:
    """Use it in a `with` block. While `down` is set, every request gets that HTTP status, or 503 for True."""

    def __init__(self, authorization=None, tls=None):
        self.down, self.requests, self.schemas, self.subjects = False, [], [], {}
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                registry.requests.append(self.path)
                if registry.down:
                    status, answer = 503 if registry.down is True else registry.down, {"message": "not now"}
                elif authorization != self.headers.get("Authorization"):
                    status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
                else:
                    status, answer = registry.answer(urlsplit(self.path), json.loads(body or "null"))
                text = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.send_header("Content-Length", len(text))
                self.end_headers()
                self.wfile.write(text)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema, kind="AVRO", references=()):
        """The schema's id. As in Confluent's registry, the type is left out for Avro."""
        entry = {"schema": schema} | ({"schemaType": kind} if kind != "AVRO" else {})
        entry |= {"references": list(references)} if references else {}
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        if schema_id not in versions:
            versions.append(schema_id)
        return schema_id

    def answer(self, url, body):
        if url.path == "/schemas/types":
            return 200, ["AVRO", "JSON", "PROTOBUF"]
        if match := re.fullmatch(r"/schemas/ids/(\d+)", url.path):
            if not 0 < int(match[1]) <= len(self.schemas):
                return 404, {"error_code": 40403, "message": "Schema not found"}
            return 200, self._shown(int(match[1]), url)
        if not (match := re.fullmatch(r"/subjects/([^/]+)(?:/versions(?:/(\d+))?)?", url.path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject = unquote(match[1])
        if body:
            schema_id = self.register(subject, body["schema"], body.get("schemaType", "AVRO"), body.get("references"))
        elif 0 < int(match[2] or 0) <= len(self.subjects.get(subject, ())):
            schema_id = self.subjects[subject][int(match[2]) - 1]
        else:
            return 404, {"error_code": 40401, "message": "Subject not found"}
        place = {"subject": subject, "id": schema_id, "version": self.subjects[subject].index(schema_id) + 1}
        return 200, place | self._shown(schema_id, url)

    def _shown(self, schema_id, url):
        """A Protobuf schema is .proto text, unless it is asked for as a descriptor."""
        entry = self.schemas[schema_id - 1]
        as_text = entry.get("schemaType") == "PROTOBUF" and parse_qs(url.query).get("format") != ["serialized"]
        return entry | {"schema": 'syntax = "proto3";'} if as_text else entry
