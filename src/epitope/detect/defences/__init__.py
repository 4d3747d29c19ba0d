"""HADM's rule extractor and deduplicator: what a site's other defences block, and the incidents that this covers."""
