"""What a user would write without Headway: a Celery task that streams a reply with the openai SDK."""

import os

import openai
import redis
from celery import Celery

app = Celery("baseline", broker=f"redis+socket://{os.environ['SOCKET']}?virtual_host=1")
client = openai.OpenAI(base_url=os.environ["URL"], api_key="unused")
results = redis.Redis(unix_socket_path=os.environ["SOCKET"], db=1)


@app.task(name="ask")
def ask(model):
    stream = client.chat.completions.create(model=model, messages=[{"role": "user", "content": "x"}], stream=True)
    results.rpush("answers", "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices))
