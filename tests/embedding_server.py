"""A loopback server that follows the reference of OpenAI's embeddings API."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np

KEY = "sk-test-4f9a1c77e2"
MODELS = ("text-embedding-3-small", "minilm", "nomic-embed-text:latest")
_SPACES = 100


def refusal(status, message, code=None, **headers):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return status, {"error": error}, {name.replace("_", "-"): v for name, v in headers.items()}


class EmbeddingServer(ThreadingHTTPServer):
    """Serves `model` under each name in MODELS. A token is taken to be a byte, the worst case."""

    daemon_threads = True

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.key = model, KEY
        self.most_inputs, self.most_tokens = 2048, 8192
        self.requests, self.billed = [], []
        self.fault = lambda request: None
        """Gives an answer to send in place of the vectors, or None."""
        self.trickles = lambda request: None
        """Gives "head" or "body", to put spaces there slowly, for seconds before the answer."""
        self.hung_up = threading.Event()
        self.awake = threading.Event()
        self.awake.set()
        self.environment = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "OPENAI_API_KEY": KEY,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that timed out has hung up."""
        self.hung_up.set()

    def answer(self, path, authorization, request):
        self.requests.append(request)
        self.awake.wait()
        texts, model = request["input"], request["model"]
        sizes = [len(text.encode()) for text in texts]
        # A proxy is sent the whole address, so this server can stand in for one.
        if urlsplit(path).path != "/v1/embeddings":
            return refusal(404, f"Invalid URL (POST {path})")
        if self.key and authorization != f"Bearer {self.key}":
            return refusal(401, f"Incorrect API key provided: {authorization}.", "invalid_api_key")
        if model not in MODELS:
            return refusal(404, f"The model `{model}` does not exist.", "model_not_found")
        if "dimensions" in request and not model.startswith("text-embedding-3"):
            return refusal(400, "This model does not support specifying dimensions.")
        if not (texts and all(texts)):
            return refusal(400, "'$.input' is invalid.")
        if len(texts) > self.most_inputs:
            return refusal(413, f"batch size {len(texts)} > maximum allowed batch size")
        if max(sizes) > self.most_tokens:
            return refusal(400, f"This model's maximum context length is {self.most_tokens} tokens")
        if sum(sizes) > 300_000:
            return refusal(400, "max 300000 tokens per request", "max_tokens_per_request")
        if fault := self.fault(request):
            return fault
        self.billed += texts
        vectors = np.array(self.model.embed_documents(texts), "<f4")[:, : request.get("dimensions")]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        is_packed = request.get("encoding_format") == "base64"
        data = [
            {
                "object": "embedding",
                "index": at,
                "embedding": base64.b64encode(one.tobytes()).decode()
                if is_packed
                else one.tolist(),
            }
            for at, one in enumerate(vectors)
        ]
        usage = {"prompt_tokens": sum(sizes), "total_tokens": sum(sizes)}
        # The reference promises no order: only `index` says whose a vector is.
        return 200, {"object": "list", "model": model, "data": data[::-1], "usage": usage}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body, headers = self.server.answer(
            self.path, self.headers["Authorization"], request
        )
        is_page = isinstance(body, str)
        content = (body if is_page else json.dumps(body)).encode()
        slow = self.server.trickles(request)
        self.send_response(status)
        kind = "text/html" if is_page else "application/json"
        for name, value in {
            "Content-Type": kind,
            "Content-Length": len(content) + _SPACES * (slow == "body"),
            **headers,
        }.items():
            self.send_header(name, str(value))
        if slow == "head":
            self.flush_headers()
            self.wfile.write(b"Padding:")
            self.trickle()
            self.wfile.write(b"\r\n")
        self.end_headers()
        if slow == "body":
            self.trickle()
        self.wfile.write(content)

    def trickle(self):
        for _ in range(_SPACES):
            self.wfile.write(b" ")
            time.sleep(0.02)

    def log_message(self, *_):
        pass
