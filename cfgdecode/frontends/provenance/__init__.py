"""What a grammar was made from, kept for describing it, storing it and finding its named parts."""
