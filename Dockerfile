# A worker image for Dataflow, Flink and Spark. Its Python and Beam must be the driver's:
#   docker build --build-arg PYTHON=3.11 --build-arg BEAM=2.79.0 --tag malmoi-worker .
ARG PYTHON=3.11
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM

# Only the analyzers okt, komoran, kkma and hannanum need Java.
RUN apt-get update && apt-get install --yes --no-install-recommends default-jre-headless && rm -rf /var/lib/apt/lists/*

# constraints.txt is optional, and pins the libraries to the driver's: pip freeze --exclude malmoi > constraints.txt
WORKDIR /opt/malmoi
COPY pyproject.toml setup.py README.md constraints.tx[t] ./
COPY pipeline pipeline
COPY transforms transforms
ARG EXTRAS=aws,gcp
RUN touch constraints.txt && pip install --no-cache-dir --constraint constraints.txt "apache-beam==${BEAM}" ".[${EXTRAS}]"
WORKDIR /
