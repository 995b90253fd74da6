FROM python:3.12.11-slim-bookworm AS worker
# LightGBM links to OpenMP, which its wheel does not bring.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY . .
RUN pip install --no-cache-dir --constraint requirements.lock ".[msk]" && rm -rf build *.egg-info \
    && useradd --create-home --uid 10001 driftmill && install -d -o driftmill /home/driftmill/kernels
USER driftmill
ENV NUMBA_CACHE_DIR=/home/driftmill/kernels
EXPOSE 6066
CMD ["driftmill", "run", "examples/compose.toml"]

FROM worker AS test
USER root
RUN pip install --no-cache-dir --requirement requirements.lock
USER driftmill
CMD ["pytest", "-p", "no:cacheprovider", "tests/topology"]
