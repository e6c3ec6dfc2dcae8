mode: observe
handlers:
  ./handler.ts: { image: "nginx:1.29" }
