# From the project's folder:  docker build --file ops/Dockerfile --tag onrecord .

# The full image, because Triton compiles its kernels with gcc when vLLM starts.
FROM python:3.11-bookworm AS vllm
# vLLM pins other versions than the constraints do.
RUN --mount=type=bind,target=/source pip install --no-cache-dir '/source[vllm]'
RUN useradd --uid 10001 --user-group --home-dir /var/cache/onrecord onrecord \
    && install -d -o onrecord -g onrecord -m 0700 /var/lib/onrecord /var/cache/onrecord
USER 10001:10001
ENV ONRECORD_HOME=/var/lib/onrecord ONRECORD_ENGINE=vllm ONRECORD_DEVICE=cuda
VOLUME ["/var/lib/onrecord", "/var/cache/onrecord"]
ENTRYPOINT ["onrecord"]
CMD ["worker"]

FROM python:3.11-slim-bookworm AS cpu
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/ops/constraints.txt '/source[ocr,parquet]'
# Models, packed weights and kernels are cached under the user's own home folder.
RUN useradd --uid 10001 --user-group --home-dir /var/cache/onrecord onrecord \
    && install -d -o onrecord -g onrecord -m 0700 /var/lib/onrecord /var/cache/onrecord
USER 10001:10001
ENV ONRECORD_HOME=/var/lib/onrecord
VOLUME ["/var/lib/onrecord", "/var/cache/onrecord"]
EXPOSE 8000
ENTRYPOINT ["onrecord"]
CMD ["serve", "--host", "0.0.0.0"]
