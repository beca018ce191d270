"""An image classifier behind HTTP. It knows nothing of Jostle."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock

import torch
import torchvision

ADDRESS = ("127.0.0.1", 18700)


class Classifier:
    """ResNet-50 on a batch of four images, as one CUDA graph."""

    def __init__(self) -> None:
        layout = {"device": "cuda", "dtype": torch.half, "memory_format": torch.channels_last}
        self.model = torchvision.models.resnet50().eval().requires_grad_(False).to(**layout)
        self.images = torch.rand(4, 3, 224, 224).to(**layout)
        self.turn = Lock()
        self.graph = torch.cuda.CUDAGraph()
        self.model(self.images)
        with torch.cuda.graph(self.graph):
            self.labels = self.model(self.images).argmax(dim=1)

    def classify(self) -> bytes:
        with self.turn:
            self.graph.replay()
            return str(self.labels.tolist()).encode()


def main() -> None:
    classifier = Classifier()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = classifier.classify()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(ADDRESS, Handler).serve_forever()


if __name__ == "__main__":
    main()
