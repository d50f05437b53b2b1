# Serves an ONNX export, without TensorFlow. This file has not been built by the project's own checks.
#   docker build --tag=core-tf .
#   docker run --publish=127.0.0.1:8501:8501 --volume="$PWD/models/tickets:/models/tickets:ro" core-tf --model_dir=/models/tickets
FROM python:3.12-slim

COPY requirements-light.txt setup.cfg setup.py README.md LICENSE /source/
RUN pip install --no-cache-dir --requirement /source/requirements-light.txt
COPY core_tf /source/core_tf
RUN pip install --no-cache-dir --no-deps /source && rm -r /source

# The user nobody. Kubernetes' runAsNonRoot needs its number.
USER 65534
EXPOSE 8501
ENTRYPOINT ["core-tf", "serve", "--host=0.0.0.0", "--port=8501"]
