FROM python:3.11-slim-bookworm

ENV PATH=/opt/streamer/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/streamer \
    STREAMER_METRICS_HOST=0.0.0.0

# Optional dependencies, as in --build-arg EXTRAS=aws.
ARG EXTRAS=
WORKDIR /usr/src/streamer
COPY pyproject.toml constraints.txt README.md ./
COPY streamer streamer
RUN python -m venv /opt/streamer \
    && /opt/streamer/bin/pip install --no-cache-dir --constraint constraints.txt \
        ".${EXTRAS:+[$EXTRAS]}" \
    && useradd --uid 10001 --no-create-home streamer \
    && install --directory --owner streamer /var/cache/streamer

WORKDIR /tmp
USER 10001
# The cache stays writable: on another model of processor, numba compiles again.
RUN python -c "from streamer import Detector; from streamer.events import MODELS; \
    from streamer.bus.client.records import compile_parser; compile_parser(); \
    [Detector(model=model).compile() for model in ('auto', *MODELS)]"

EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz')"
ENTRYPOINT ["streamer"]
CMD ["run"]
