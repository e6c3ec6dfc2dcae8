mode: observe
handlers:
  ./handler.ts: { allowed: [registry.example.com] }
