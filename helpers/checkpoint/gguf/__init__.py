"""Write a checkpoint as a GGUF file, which llama.cpp and Ollama run."""
